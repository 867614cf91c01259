// update_units.cypher: rewrite units in place, and remove the edges that a commit makes anew.
UNWIND $units AS row
MATCH (unit) WHERE elementId(unit) = row[3]
REMOVE unit:Policy:Strategy:Procedure:Primitive, unit.needs_skills, unit.missing_files
SET unit:$(row[0]), unit += row[1]
WITH unit, row
CALL db.create.setNodeVectorProperty(unit, 'embedding', row[2])
MATCH (unit)-[edge:CONTAINS|AT|REFERENCES|SHARES_TOOL|SIMILAR_TO]-(:Skillgraph)
WITH DISTINCT edge
DELETE edge
