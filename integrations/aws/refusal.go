package aws

import (
	"encoding/json"
	"html"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/integrations/aws/internal/call"
	"github.com/sluice-run/sluice/policy"
)

// HandsOut reports whether an IAM action is always refused, as it returns a credential.
func HandsOut(action string) bool { return call.HandsOut(action) }

// speakXML lists the other services whose errors are not in JSON.
var speakXML = strings.Fields(`autoscaling cloudformation cloudfront elasticache elasticbeanstalk elasticloadbalancing iam rds redshift route53 sns sts`)

// Word puts a refusal in the form of the service's own errors, as clients show no other.
func (Protocol) Word(u policy.URL, text string) (contentType, body string) {
	at, known := call.Locate(u.Host())
	text = strings.TrimSpace(text)
	inXML := "<Error><Code>AccessDenied</Code><Message>" + html.EscapeString(text) + "</Message></Error>"
	switch {
	case !known:
		return "", ""
	case at.Service == "s3":
		return "application/xml", inXML
	case at.Service == "ec2":
		return "text/xml", "<Response><Errors>" + inXML + "</Errors><RequestID>sluice</RequestID></Response>"
	case slices.Contains(speakXML, at.Service), at.Service == "ses" && u.Path() == "/":
		return "text/xml", "<ErrorResponse>" + inXML + "</ErrorResponse>"
	}
	encoded, _ := json.Marshal(map[string]string{"__type": "AccessDeniedException", "message": text}) // strings always can be
	return "application/x-amz-json-1.1", string(encoded)
}
