// blob_keys.cypher: the key of every stored file.
MATCH (blob:Skillgraph)
USING INDEX SEEK blob:Skillgraph(key)
WHERE blob.key STARTS WITH 'blob:'
RETURN blob.key AS key
