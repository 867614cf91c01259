// load_nodes.cypher: nodes from a backup. Returns their element ids, in order.
UNWIND $nodes AS row
CREATE (node:$(row[0]))
SET node = row[1]
WITH node, row
CALL (node, row) {
  UNWIND row[2] AS vector
  CALL db.create.setNodeVectorProperty(node, vector[0], vector[1])
}
RETURN collect(elementId(node)) AS elements
