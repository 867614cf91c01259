// dump_edges.cypher: every edge between two nodes of ours.
MATCH (source:Skillgraph)-[edge]->(target:Skillgraph)
RETURN type(edge), elementId(source), elementId(target), properties(edge)
