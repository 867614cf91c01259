// Every constraint and index is on :Skillgraph, so that none touches a user's other nodes.
CREATE CONSTRAINT skillgraph_key IF NOT EXISTS FOR (n:Skillgraph) REQUIRE n.key IS UNIQUE;
CREATE INDEX skillgraph_id IF NOT EXISTS FOR (n:Skillgraph) ON (n.id);
CREATE INDEX skillgraph_skill IF NOT EXISTS FOR (n:Skillgraph) ON (n.skill);
CREATE INDEX skillgraph_number IF NOT EXISTS FOR (n:Skillgraph) ON (n.number);
CREATE INDEX skillgraph_version IF NOT EXISTS FOR (n:Skillgraph) ON (n.version);
CREATE INDEX skillgraph_stamp IF NOT EXISTS FOR (n:Skillgraph) ON (n.stamp);
CREATE INDEX skillgraph_delta IF NOT EXISTS FOR (n:Skillgraph) ON (n.delta);
CREATE FULLTEXT INDEX skillgraph_text IF NOT EXISTS FOR (n:Skillgraph) ON EACH [n.title, n.text];
// Only policies have this copy of their embedding. An index over every unit makes crash recovery slow.
CREATE VECTOR INDEX skillgraph_policies IF NOT EXISTS FOR (n:Skillgraph) ON n.policy_embedding
OPTIONS {indexConfig: {`vector.similarity_function`: 'cosine'}};
CALL db.awaitIndex('skillgraph_id');
CALL db.awaitIndex('skillgraph_skill');
CALL db.awaitIndex('skillgraph_number');
CALL db.awaitIndex('skillgraph_version');
CALL db.awaitIndex('skillgraph_stamp');
CALL db.awaitIndex('skillgraph_delta');
CALL db.awaitIndex('skillgraph_text');
CALL db.awaitIndex('skillgraph_policies');
