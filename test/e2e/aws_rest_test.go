//go:build integration && full

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
)

const functionARN = "arn:aws:lambda:eu-west-2:123456789012:function:"

const restScope = `  otherwise: deny
  allow:
    - aws: iam:CreateRole
    - aws: lambda:CreateFunction ` + functionARN + `dev-*
    - aws: lambda:GetFunctionConfiguration ` + functionARN + `dev-*
    - aws: route53:CreateHostedZone
    - aws: route53:ListResourceRecordSets arn:aws:route53:::hostedzone/*
    - aws: eks:ListClusters
    - aws: apigateway:* arn:aws:apigateway:eu-west-2::/restapis*
    - aws: apigateway:* arn:aws:apigateway:eu-west-2::/apikeys*
  ask:
    - aws: lambda:DeleteFunction
  deny:
    - aws: apigateway:DELETE`

// restScript never invokes a function, for which moto would want Docker.
const restScript = `
import io, zipfile
code = io.BytesIO()
with zipfile.ZipFile(code, "w") as z:
    z.writestr("f.py", "")
role = boto3.client("iam").create_role(RoleName="r", AssumeRolePolicyDocument="{}")["Role"]["Arn"]
functions = boto3.client("lambda", config=patient)
new = dict(Role=role, Runtime="python3.12", Handler="f.f", Code={"ZipFile": code.getvalue()})
arn = functions.create_function(FunctionName="dev-a", **new)["FunctionArn"]
aws("lambda", "get-function-configuration", "--function-name", arn, "--query", "Handler", "--output", "text")
attempt(functions.create_function, FunctionName="prod", **new)
attempt(functions.create_function, FunctionName="dev-b", Tags={"a": "b"}, **new)
attempt(functions.invoke, FunctionName="prod", Qualifier="live")
zones = boto3.client("route53")
zone = zones.create_hosted_zone(Name="example.test", CallerReference="1")["HostedZone"]["Id"]
print(zones.list_resource_record_sets(HostedZoneId=zone)["ResourceRecordSets"][0]["Name"])
attempt(zones.delete_hosted_zone, Id=zone)
print(boto3.client("eks").list_clusters()["clusters"])
gateway = boto3.client("apigateway")
api = gateway.create_rest_api(name="shop")["id"]
print(gateway.get_rest_api(restApiId=api)["name"])
attempt(gateway.delete_rest_api, restApiId=api)
attempt(gateway.create_api_key, name="k")
attempt(boto3.client("bedrock-runtime").converse, modelId="m")
attempt(functions.delete_function, FunctionName="dev-a")
attempt(functions.get_function_configuration, FunctionName="dev-a")`

func TestAWSNamesCallsToRESTServices(t *testing.T) {
	parallel(t)
	s, address := newShell(t), freeAddress(t)
	host, port, _ := net.SplitHostPort(address)
	s.serveAWS(awsImage(t), address, "", "moto_server", "-H", host, "-p", port)
	id := s.start(awsTask(restScope, restScript))
	ask := s.parked(id, 1)
	equal(t, "what asks", ask.Rule, "aws: lambda:DeleteFunction "+functionARN+"dev-a")
	s.out("approve", ask.ID)
	s.wait(0, id)
	inOrder(t, s.out("logs", id), "f.f", "lambda:CreateFunction "+functionARN+"prod", "lambda:TagResource "+functionARN+"dev-b",
		"lambda:InvokeFunction "+functionARN+"prod:live", "example.test.", "route53:DeleteHostedZone arn:aws:route53:::hostedzone/", "[]",
		"shop", `deny rule "aws: apigateway:DELETE"`, "apigateway:CreateApiKey would hand a credential", "bedrock:InvokeModel",
		"done", "ResourceNotFoundException")
	contains(t, encode(t, s.records(id, journal.KindLease)), `reports for lambda:DeleteFunction on [\"`+functionARN+`dev-a\"]"`)
}

var (
	expiration = regexp.MustCompile(`<Expiration>[^<]+`)
	signedBy   = regexp.MustCompile(`Credential=(\w+)/`)
)

// hurry stands before a server, and says of each session that it ends in a few
// seconds. It returns the keys that have signed calls, each once for an unbroken run.
func hurry(t *testing.T, server string) (address string, keys func() []string) {
	var mu sync.Mutex
	var seen []string
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: server})
	proxy.ModifyResponse = func(reply *http.Response) error {
		mu.Lock()
		defer mu.Unlock()
		if m := signedBy.FindStringSubmatch(reply.Request.Header.Get("Authorization")); m != nil && m[1] != "worker" {
			seen = slices.Compact(append(seen, m[1]))
			return nil
		}
		body, err := io.ReadAll(reply.Body)
		body = expiration.ReplaceAll(body, []byte("<Expiration>"+time.Now().Add(4*time.Second).UTC().Format(time.RFC3339)))
		reply.Header.Del("Content-Length")
		reply.Body = io.NopCloser(bytes.NewReader(body))
		return err
	}
	front := httptest.NewServer(proxy)
	t.Cleanup(front.Close)
	return front.Listener.Addr().String(), func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(seen)
	}
}

func TestAWSSessionsAreReplacedWithoutTheClientNoticing(t *testing.T) {
	parallel(t)
	s, address, image := newShell(t), freeAddress(t), awsImage(t)
	s.serveAWS(image, address, "", "minio", "server", "--quiet", "--address", address, filepath.Join(s.dir, "minio"))
	front, keys := hurry(t, address)
	s.credentials = strings.Replace(s.credentials, address, front, 1)
	s.configure(fmt.Sprintf("images: {aws: %q}", image))
	// One upload lasts through all the sessions, and no call is tried twice.
	id := s.start(awsTask("  allow: [aws: 's3:* arn:aws:s3:::reports*', http: GET http://api.test/flag]", `
import time
s3 = boto3.client("s3", config=patient.merge(botocore.config.Config(retries={"total_max_attempts": 1})))
s3.create_bucket(Bucket="reports")
at = dict(Bucket="reports", Key="long")
upload = dict(UploadId=s3.create_multipart_upload(**at)["UploadId"], **at)
while True:
    part = s3.upload_part(PartNumber=1, Body=b"figures", **upload)
    try:
        urllib.request.urlopen("http://api.test/flag")
        break
    except urllib.error.HTTPError:
        time.sleep(0.2)
s3.complete_multipart_upload(MultipartUpload={"Parts": [{"PartNumber": 1, "ETag": part["ETag"]}]}, **upload)
print(s3.get_object(**at)["Body"].read(), os.environ["AWS_ACCESS_KEY_ID"])`))
	eventually(t, "a third session", func() bool { return len(keys()) >= 3 || s.show(id).Status.Final() })
	s.service.flag.Store(true)
	s.wait(0, id)
	inOrder(t, s.out("logs", id), "b'figures' sluice-placeholder-reports")
	used := keys()
	equal(t, "sessions that were used again after the next", len(used)-len(slices.Compact(slices.Sorted(slices.Values(used)))), 0)
	states := s.leaseStates(id, "reports")
	count := func(state task.LeaseState) int { return strings.Count(states, string(state)) }
	if live := count(task.LeaseLive); live < 3 || count(task.LeaseExpired)+count(task.LeaseWithdrawn) != live {
		t.Errorf("the leases were: %s", states)
	}
}
