// create_tree_edges.cypher: join parents to their children.
UNWIND $edges AS row
MATCH (parent) WHERE elementId(parent) = row[0]
MATCH (child) WHERE elementId(child) = row[1]
CREATE (parent)-[:CONTAINS {order: row[2]}]->(child)
