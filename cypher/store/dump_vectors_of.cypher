// dump_vectors_of.cypher: the vectors of some nodes.
UNWIND $elements AS element
MATCH (node) WHERE elementId(node) = element
RETURN element, node.id, node.embedding, node.policy_embedding
