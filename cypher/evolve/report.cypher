// report.cypher: store gap reports, each about its task. Of a forgotten task, no text is stored.
UNWIND $rows AS row
MATCH (task:Skillgraph {key: row.task})
USING INDEX SEEK task:Skillgraph(key)
MERGE (gap:Skillgraph:GapReport {key: row.key})
SET gap += row.properties, gap.time = datetime()
SET gap += CASE WHEN task.forgotten IS NULL THEN row.texts ELSE {} END
MERGE (gap)-[:ABOUT]->(task)
