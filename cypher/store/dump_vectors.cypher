// dump_vectors.cypher: the vectors of every unit.
MATCH (unit:Skillgraph:Unit)
RETURN elementId(unit), unit.id, unit.embedding, unit.policy_embedding
