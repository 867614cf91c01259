// set_origins.cypher: record the state in which a source and the graph last met.
UNWIND $origins AS row
MERGE (origin:Skillgraph:Origin {key: 'origin:' + row.skill})
SET origin += row, origin.stamp = $stamp
