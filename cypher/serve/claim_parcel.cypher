// claim_parcel.cypher: note that a journal's parcel has arrived. No row means that it had arrived before.
MERGE (receipt:Skillgraph:Receipt {key: 'receipt:' + $journal})
SET receipt.time = datetime()  // takes the node's lock before its tokens are read
WITH receipt
WHERE NOT $token IN coalesce(receipt.tokens, [])
SET receipt.tokens = ([$token] + coalesce(receipt.tokens, []))[..256]
RETURN true AS claimed
