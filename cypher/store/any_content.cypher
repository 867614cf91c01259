// any_content.cypher: a row if the graph holds anything that a restore would have to overwrite.
MATCH (node:Skillgraph) WHERE NOT node:Head AND NOT node:Migration
RETURN true AS found LIMIT 1
