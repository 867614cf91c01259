// blobs.cypher: the contents of files, by digest.
UNWIND $digests AS digest
MATCH (blob:Skillgraph {key: 'blob:' + digest})
USING INDEX SEEK blob:Skillgraph(key)
RETURN digest, blob.data AS data
