// sides.cypher: the sides of the tasks that have one of $wordings.
MATCH (task:Skillgraph:Task)
WHERE task.wording IN $wordings
RETURN task.key AS key, task.wording AS wording, task.side AS side
