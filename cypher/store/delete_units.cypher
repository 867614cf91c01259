// delete_units.cypher: remove units from the head. Their text lives on in revisions.
UNWIND $elements AS element
MATCH (unit) WHERE elementId(unit) = element
DETACH DELETE unit
