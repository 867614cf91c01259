// lineage.cypher: a skill's revisions, those merged into it, and the edits, versions and gap reports behind them.
// $id  a skill's id; the skill may be retired
MATCH (latest:Skillgraph:Revision {skill: $id})
WITH latest ORDER BY latest.version DESC LIMIT 1
MATCH (latest)-[:DERIVED_FROM*0..]->(revision:Skillgraph:Revision)
WITH DISTINCT revision
MATCH made = (:Skillgraph:Version)-[:INCLUDES]->(edit:Skillgraph:Edit)-[:PRODUCED]->(revision)
RETURN revision.skill AS skill, revision.version AS version, edit.op AS op, edit.reason AS reason, made,
       [path = (revision)-[:DERIVED_FROM]->(:Skillgraph) | path] AS derived_from,
       [path = (:Skillgraph:Policy)-[:AT]->(revision) | path] AS head,
       [path = (edit)-[:MOTIVATED_BY]->(:Skillgraph) | path]
       + [path = (edit)-[:MOTIVATED_BY]->(:Skillgraph)-[:ABOUT]->(:Skillgraph) | path] AS motivated_by
ORDER BY version DESC, skill, edit.order
