// unit_effects.cypher: all that was measured of some units, in every domain.
UNWIND $units AS id
MATCH (unit:Skillgraph:Unit {id: id})
USING INDEX SEEK unit:Skillgraph(id)
RETURN id AS unit, unit.subtree_digest AS subtree_digest,
       [(:Skillgraph:Task)-[m:MEASURED]->(unit) | m {.delta, .n, .squares, .baseline}] AS effects
