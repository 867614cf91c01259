// why.cypher: the path from each evolved revision of a skill to its edit, its gap reports and their tasks.
// $id  a skill's id
MATCH (revision:Skillgraph:Revision {skill: $id})
MATCH path = (revision)<-[:PRODUCED]-(:Skillgraph:Edit)-[:MOTIVATED_BY]->(:Skillgraph:GapReport)-[:ABOUT]->(:Skillgraph:Task)
RETURN path
