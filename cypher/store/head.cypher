// head.cypher: the state of the graph.
MATCH (head:Skillgraph:Head {key: 'head'})
USING INDEX SEEK head:Skillgraph(key)
RETURN properties(head) AS head
