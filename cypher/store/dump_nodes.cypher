// dump_nodes.cypher: every node of ours, but for those that belong to the server that holds them.
// The properties named in $without are not read, and come as null.
MATCH (node:Skillgraph) WHERE NOT node:Head AND NOT node:Migration
WITH node, keys(node) AS names
RETURN elementId(node), labels(node), names, [name IN names | CASE WHEN NOT name IN $without THEN node[name] END]
