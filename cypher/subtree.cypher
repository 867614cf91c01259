// subtree.cypher: a skill or unit and everything that it contains, as paths.
// $id  a skill's or a unit's id
MATCH path = (:Skillgraph:Unit {id: $id})-[:CONTAINS*0..]->(unit:Skillgraph)
RETURN unit.id AS id, length(path) AS depth, path
ORDER BY unit.position
