// add_observation.cypher: record one rollout and its task, replacing an earlier one of the same key.
MERGE (t:Skillgraph:Task {key: $task.key})
SET t += $task
MERGE (o:Skillgraph:Observation {key: 'observation:' + $key})
SET o += $observation, o.time = datetime()
MERGE (o)-[:OF]->(t)
