// find_tasks.cypher: the tasks whose id, key or text is $name, and every other task with the same text.
MATCH (named:Skillgraph:Task)
WHERE $name IN [named.id, named.key, named.text]
MATCH (task:Skillgraph:Task)
WHERE task = named OR task.text = named.text
RETURN DISTINCT task.key AS key, task.text AS text
ORDER BY key
