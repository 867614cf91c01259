// similar.cypher: the skills nearest to a skill or unit, by the vector index.
// $id  a skill's or a unit's id
// $limit = 10  the most rows
MATCH (unit:Skillgraph:Unit {id: $id})
CALL db.index.vector.queryNodes('skillgraph_policies', $limit + 1, unit.embedding) YIELD node AS policy, score
WHERE policy.id <> unit.skill
RETURN policy.id AS id, policy.description AS description, score
ORDER BY score DESC, id
LIMIT $limit
