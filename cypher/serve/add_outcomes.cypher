// add_outcomes.cypher: store reported outcomes with their tasks, for users who chose to keep those.
UNWIND $outcomes AS given
MERGE (task:Skillgraph:Task {key: given.task.key})
SET task += given.task
MERGE (outcome:Skillgraph:Outcome {key: 'outcome:' + given.id})
SET outcome += given {.reward, .skills, .domain, .feedback, served_at: given.version},
    outcome.time = datetime({epochMillis: toInteger(given.time * 1000)})
MERGE (outcome)-[:OF]->(task)
