// create_blobs.cypher: store the contents of files, once for each digest.
UNWIND $blobs AS row
MERGE (blob:Skillgraph:Blob {key: 'blob:' + row[0]})
SET blob.data = row[1]
