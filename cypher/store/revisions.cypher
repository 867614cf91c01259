// revisions.cypher: the revision that each of some skills had at a version. A retired one has no digest.
UNWIND $skills AS id
CALL (id) {
  MATCH (revision:Skillgraph:Revision {skill: id})
  USING INDEX SEEK revision:Skillgraph(skill)
  WHERE revision.version <= $at
  RETURN revision ORDER BY revision.version DESC LIMIT 1
}
RETURN properties(revision) AS revision
