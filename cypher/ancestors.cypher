// ancestors.cypher: the units that contain a unit, from its policy down.
// $id  a unit's id
MATCH (unit:Skillgraph:Unit)-[:CONTAINS*]->(:Skillgraph:Unit {id: $id})
RETURN unit.id AS id, [label IN labels(unit) WHERE NOT label IN ['Skillgraph', 'Unit']][0] AS layer, unit.title AS title
ORDER BY unit.position
