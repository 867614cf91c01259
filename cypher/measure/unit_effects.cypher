// unit_effects.cypher: all that was measured of some units, in every domain.
// `own` is the part that was measured on tasks which selection gives the unit.
UNWIND $units AS id
MATCH (unit:Skillgraph:Unit {id: id})
USING INDEX SEEK unit:Skillgraph(id)
RETURN id AS unit, unit.subtree_digest AS subtree_digest,
       [(:Skillgraph:Task)-[m:MEASURED]->(unit) | m {.delta, .n, .squares, .baseline}] AS effects,
       [(:Skillgraph:Task)-[m:MEASURED]->(unit) WHERE coalesce(m.own, true) | m {.delta, .n, .squares, .baseline}] AS own
