// reported_tasks.cypher: stored tasks with their reported outcomes, oldest first.
MATCH (outcome:Skillgraph:Outcome)-[:OF]->(task:Skillgraph:Task)
WHERE task.text IS NOT NULL
RETURN task.text AS task, outcome.domain AS domain, outcome.reward AS reward, outcome.feedback AS feedback
ORDER BY outcome.time
