// co_used.cypher: units that were together in successful runs.
MATCH (source)-[edge:CO_USED]->(target)
USING SCAN edge:CO_USED
WHERE source:Skillgraph AND target:Skillgraph
RETURN source.id AS source, target.id AS target, coalesce(edge.weight, 1.0) AS weight
