// changed_skills.cypher: each skill with a revision after one version and up to another, and its last digest.
MATCH (revision:Skillgraph:Revision)
USING INDEX SEEK revision:Skillgraph(version)
WHERE $since < revision.version <= $at
WITH revision ORDER BY revision.version
RETURN revision.skill AS skill, last(collect([revision.digest]))[0] AS digest
