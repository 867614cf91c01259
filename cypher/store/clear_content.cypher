// clear_content.cypher: delete some of what an interrupted restore left.
MATCH (node:Skillgraph) WHERE NOT node:Head AND NOT node:Migration
WITH node LIMIT 5000
DETACH DELETE node
RETURN count(*) AS deleted
