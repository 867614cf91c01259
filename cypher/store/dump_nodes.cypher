// dump_nodes.cypher: every node of ours, but for those that belong to the server that holds them.
MATCH (node:Skillgraph) WHERE NOT node:Head AND NOT node:Migration
RETURN elementId(node), labels(node), properties(node)
