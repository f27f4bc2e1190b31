package call

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// input holds a call's parameters by their names in lower case. A value in JSON
// that is not a string is kept as its text.
type input map[string]string

var (
	operationName = regexp.MustCompile(`^[A-Za-z0-9]{1,128}$`)
	// cborPath is how Smithy's RPC v2 names an operation.
	cborPath = regexp.MustCompile(`^/service/[\w.]+/operation/(\w+)$`)
	errJSON  = errors.New("the body is not one JSON object in which each name comes once")
)

func (r Request) nameRPC(c *Call, query url.Values) error {
	service, operation, in := cmp.Or(prefixes[r.Service], r.Service), unknown, input{}
	if slices.Contains(rpcServices, r.Service) && !r.unusual {
		var err error
		if operation, in, err = r.readRPC(query); err != nil {
			return err
		}
	}
	name := service + ":" + cmp.Or(renamed[strings.ToLower(service+":"+operation)], operation)
	switch {
	case HandsOut(name):
		return handsOut(name)
	case service == "ssm" && in["withdecryption"] != "" && in["withdecryption"] != "false":
		return handsOut(name + " with decryption")
	case strings.HasSuffix(name, unknown):
		return r.addUnknown(c, service)
	}
	for _, resource := range r.resources(name, in) {
		c.add(name, resource)
	}
	return nil
}

// readRPC looks in every place where an operation can be named.
func (r Request) readRPC(query url.Values) (string, input, error) {
	var named []string
	in, readable := input{}, r.Header.Get("Content-Encoding") == ""
	kind := strings.ToLower(r.Header.Get("Content-Type"))
	isJSON, cbor := strings.HasPrefix(kind, "application/x-amz-json-1."), cborPath.FindStringSubmatch(r.URL.Path())
	var err error
	switch {
	case len(r.Body) == 0 || !readable:
	case r.Method != http.MethodPost:
		return "", nil, fmt.Errorf("a %s to %s has no body", r.Method, r.Service)
	case strings.HasPrefix(kind, "application/x-www-form-urlencoded"):
		query, err = parameters(r.URL.Query() + "&" + string(r.Body))
	case isJSON:
		in, err = readJSON(r.Body)
	default:
		readable = cbor != nil && kind == "application/cbor" && !slices.Contains(issuers, r.Service)
	}
	if err != nil {
		return "", nil, err
	}
	for name, values := range query {
		if name = strings.ToLower(name); name == "action" || name == "operation" {
			named = append(named, values[0])
		}
		if !isJSON {
			in[name] = values[0]
		}
	}
	if target := r.Header.Get("X-Amz-Target"); target != "" {
		named = append(named, target[strings.LastIndexByte(target, '.')+1:])
		if strings.ContainsAny(target, ", ") {
			return "", nil, errTwoOperations
		}
		readable = readable && isJSON && len(query) == 0
	} else if isJSON {
		readable = false
	}
	if cbor != nil {
		named = append(named, cbor[1])
	}
	switch {
	case len(named) > 1:
		return "", nil, errTwoOperations
	case len(named) == 0 || !readable || !operationName.MatchString(named[0]):
		return unknown, nil, nil
	case cbor != nil:
		return named[0], nil, nil
	case r.URL.Path() != "/":
		return unknown, nil, nil
	}
	return named[0], in, nil
}

func readJSON(body []byte) (input, error) {
	in := input{}
	return in, eachMember(body, func(name string, value json.RawMessage) bool {
		text := string(value)
		if value[0] == '"' && json.Unmarshal(value, &text) != nil {
			return false
		}
		_, repeated := in[strings.ToLower(name)]
		in[strings.ToLower(name)] = text
		return !repeated
	})
}

// eachMember goes through an object as it is written, repeated names included.
func eachMember(text []byte, take func(name string, value json.RawMessage) bool) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	if token, err := decoder.Token(); err != nil || token != json.Delim('{') {
		return errJSON
	}
	for decoder.More() {
		token, err := decoder.Token()
		name, _ := token.(string)
		var value json.RawMessage
		if err != nil || decoder.Decode(&value) != nil || !take(name, value) {
			return errJSON
		}
	}
	_, closing := decoder.Token()
	if _, err := decoder.Token(); closing != nil || !errors.Is(err, io.EOF) {
		return errJSON
	}
	return nil
}

var (
	plainName = regexp.MustCompile(`^[\w.-]{1,256}$`)
	queueURL  = regexp.MustCompile(`^https?://[\w.:-]+/([0-9]{12})/([\w.-]{1,80})$`)
	// Only these are sure to act on the resource that they name, and on no other.
	onTable = regexp.MustCompile(`^dynamodb:((Get|Put|Update|Delete)Item|Query|Scan|(Create|Describe|Update|Delete)Table|(Describe|Update)TimeToLive)$`)
	onQueue = regexp.MustCompile(`^sqs:((Send|Receive|Delete)Message|ChangeMessageVisibility|[GS]etQueueAttributes|(Delete|Purge|Tag|Untag)Queue|ListQueueTags|(Add|Remove)Permission)$`)
	onTopic = regexp.MustCompile(`^sns:(Publish|Subscribe|[GS]etTopicAttributes|DeleteTopic|ListSubscriptionsByTopic|(Add|Remove)Permission)$`)
)

// maxTables bounds those of one batch, as DynamoDB does.
const maxTables = 100

// resources returns what an action is on, with anything for what is not known.
func (r Request) resources(action string, in input) []string {
	arn := func(account, kind, name string) string {
		if !plainName.MatchString(name) || account == "" {
			return anything
		}
		return fmt.Sprintf("arn:%s:%s:%s:%s:%s%s", r.Partition(), r.Service, r.Region, account, kind, name)
	}
	resource := anything
	switch queue := queueURL.FindStringSubmatch(in["queueurl"]); {
	case action == "dynamodb:BatchGetItem" || action == "dynamodb:BatchWriteItem":
		tables := map[string]bool{}
		err := eachMember([]byte(in["requestitems"]), func(name string, _ json.RawMessage) bool {
			tables[arn(r.Account, "table/", name)] = true
			return len(tables) <= maxTables
		})
		if err == nil && len(tables) > 0 {
			return slices.Sorted(maps.Keys(tables))
		}
	case onTable.MatchString(action):
		resource = arn(r.Account, "table/", in["tablename"])
		if index, ok := in["indexname"]; ok && resource != anything && (action == "dynamodb:Query" || action == "dynamodb:Scan") {
			resource = arn(r.Account, "table/"+in["tablename"]+"/index/", index)
		}
	case onQueue.MatchString(action) && queue != nil:
		resource = arn(queue[1], "", queue[2])
	case action == "sqs:CreateQueue":
		resource = arn(r.Account, "", in["queuename"])
	case action == "sqs:GetQueueUrl":
		resource = arn(cmp.Or(in["queueownerawsaccountid"], r.Account), "", in["queuename"])
	case action == "sns:CreateTopic":
		resource = arn(r.Account, "", in["name"])
	case onTopic.MatchString(action) && strings.HasPrefix(in["topicarn"], "arn:") && in["targetarn"]+in["phonenumber"] == "":
		resource = in["topicarn"]
	}
	return []string{resource}
}
