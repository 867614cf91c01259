// load_edges.cypher: edges from a backup.
UNWIND $edges AS row
MATCH (source) WHERE elementId(source) = row[1]
MATCH (target) WHERE elementId(target) = row[2]
CREATE (source)-[edge:$(row[0])]->(target)
SET edge = row[3]
