// last_changed.cypher: the skill with the newest revision.
MATCH (revision:Skillgraph:Revision)
RETURN revision.skill AS skill
ORDER BY revision.version DESC, skill
LIMIT 1
