// set_head.cypher: change the state of the graph. Hold the lock.
MATCH (head:Skillgraph:Head {key: 'head'})
USING INDEX SEEK head:Skillgraph(key)
SET head += $changes
