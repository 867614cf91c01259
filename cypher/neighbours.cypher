// neighbours.cypher: the units that a lateral edge joins to a skill or unit, or to anything in it.
// $id  a skill's or a unit's id
// $limit = 50  the most rows
MATCH (:Skillgraph:Unit {id: $id})-[:CONTAINS*0..]->(unit:Skillgraph)
MATCH (unit)-[edge:REFERENCES|SHARES_TOOL|SIMILAR_TO|CO_USED]-(other:Skillgraph:Unit)
RETURN other.id AS id, type(edge) AS relation, edge.weight AS weight, unit.id AS via, startNode(edge) = unit AS outgoing
ORDER BY weight DESC, id
LIMIT $limit
