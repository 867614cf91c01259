// policy_vectors.cypher: the embeddings of those skills that have these digests at the head.
UNWIND $skills AS row
MATCH (policy:Skillgraph:Policy {id: row[0]})-[:AT]->(revision:Skillgraph:Revision)
USING INDEX SEEK policy:Skillgraph(id)
WHERE revision.digest = row[1] AND policy.embedding IS NOT NULL
RETURN row[0] AS id, policy.embedding AS embedding
