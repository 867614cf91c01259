// The one node that writers lock. `graph` tells this graph from others with the same version numbers.
MERGE (head:Skillgraph:Head {key: 'head'})
ON CREATE SET head.graph = randomUUID(), head.latest = 0, head.evidence = 0, head.settled = 0, head.token = '';
