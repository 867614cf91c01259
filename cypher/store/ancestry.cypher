// ancestry.cypher: a skill's revisions up to $at and all that they derive from, newest first.
MATCH (last:Skillgraph:Revision {skill: $skill})
USING INDEX SEEK last:Skillgraph(skill)
WHERE last.version <= $at
WITH last ORDER BY last.version DESC LIMIT 1
MATCH (last)-[:DERIVED_FROM*0..]->(revision:Skillgraph:Revision)
WITH DISTINCT revision
MATCH (version:Skillgraph:Version)-[:INCLUDES]->(edit:Skillgraph:Edit)-[:PRODUCED]->(revision)
WITH revision, version, edit ORDER BY edit.order
WITH revision, version, collect(edit {.op, .subject, .unit, .reason, .into}) AS edits
RETURN revision.skill AS skill, revision.version AS version, revision.retired AS retired,
       COLLECT {
         MATCH (revision)-[:DERIVED_FROM]->(parent:Skillgraph)
         RETURN parent.skill + '@' + toString(parent.version) AS name ORDER BY name
       } AS parents,
       version.time AS time, version.author AS author, version.message AS message, edits,
       COLLECT {
         MATCH (revision)<-[:PRODUCED]-()-[:MOTIVATED_BY]->(gap:Skillgraph) RETURN DISTINCT gap.key
       } AS gap_reports
ORDER BY version DESC, skill
