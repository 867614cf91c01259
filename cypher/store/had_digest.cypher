// had_digest.cypher: the revisions in which a skill had exactly these files.
MATCH (revision:Skillgraph:Revision {skill: $skill})
USING INDEX SEEK revision:Skillgraph(skill)
WHERE revision.digest = $digest
RETURN revision.version AS version
