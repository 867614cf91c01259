// missing_blobs.cypher: those digests whose contents are not stored.
UNWIND $digests AS digest
OPTIONAL MATCH (blob:Skillgraph {key: 'blob:' + digest})
USING INDEX SEEK blob:Skillgraph(key)
WITH digest WHERE blob IS NULL
RETURN digest
