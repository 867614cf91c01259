// lock_head.cypher: take the write lock, until the transaction ends, and only then read the state.
MATCH (head:Skillgraph:Head {key: 'head'})
USING INDEX SEEK head:Skillgraph(key)
SET head._lock = true
REMOVE head._lock
WITH head
RETURN properties(head) AS head
