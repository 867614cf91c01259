// learned_from.cypher: which of $texts belong to a task that measuring or evolution has run.
MATCH (task:Skillgraph&Task)
WHERE task.text IN $texts AND EXISTS { (:Skillgraph&(Observation|GapReport))-[:OF|ABOUT]->(task) }
RETURN DISTINCT task.text AS text
