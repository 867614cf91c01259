// vector_search.cypher: the units nearest to a vector, within the skills that are nearest to it.
// $vector  a vector of the graph's encoder; `skillgraph cypher` makes one from `--param text=WORDS`
// $skills = 10  how many skills to look in
// $limit = 10  the most rows
CALL db.index.vector.queryNodes('skillgraph_policies', $skills, $vector) YIELD node AS policy
MATCH (policy)-[:CONTAINS*0..]->(unit:Skillgraph:Unit)
RETURN unit.id AS id, unit.title AS title, vector.similarity.cosine(unit.embedding, $vector) AS score
ORDER BY score DESC, id
LIMIT $limit
