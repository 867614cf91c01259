// rules.cypher: the verifier rules of the head.
MATCH (rule:Skillgraph:VerifierRule) WHERE rule.until IS NULL
RETURN rule.id AS id, rule.unit AS unit, rule.action AS action, rule.when AS words, rule.reason AS reason,
       rule.since AS since
ORDER BY unit, id
