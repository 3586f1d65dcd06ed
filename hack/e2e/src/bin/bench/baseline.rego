# The baseline of the CPU benchmark: only the routing rules' ports, match types and repeats, each in one pass.
package system

service := input.request.object

rules := json.unmarshal(service.metadata.annotations["lb.hypervisor.io/routing-rules"])

ports := {port.port | some port in service.spec.ports}

deny contains sprintf("port %v is not a port of the Service", [rule.port]) if {
	some rule in rules
	not rule.port in ports
}

deny contains sprintf("%v is not a match type", [rule.match]) if {
	some rule in rules
	not rule.match in {"sni", "host", "path"}
}

deny contains "a rule is repeated" if count({[rule.port, rule.match, rule.value] | some rule in rules}) != count(rules)

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": {"uid": input.request.uid, "allowed": count(deny) == 0, "status": {"message": concat(", ", deny)}},
}
