package call_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/integrations/aws/internal/call"
	"github.com/sluice-run/sluice/policy"
)

const (
	form = "Content-Type: application/x-www-form-urlencoded\n"
	json = "Content-Type: application/x-amz-json-1.0\nX-Amz-Target: Any_2012."

	invoke = "POST lambda.eu-west-2/2015-03-31/functions/"
)

// request reads "METHOD HOST/PATH", where the host lacks .amazonaws.com.
func request(line, headers, body string) (call.Request, bool) {
	method, target, _ := strings.Cut(line, " ")
	host, path, _ := strings.Cut(target, "/")
	u, err := policy.ParseURL("https://" + host + ".amazonaws.com/" + path)
	at, known := call.Locate(u.Host())
	r := call.Request{Endpoint: at, Account: "123456789012", Method: method, URL: u, Header: http.Header{}, Body: []byte(body)}
	for header := range strings.Lines(headers) {
		name, value, _ := strings.Cut(strings.TrimSpace(header), ": ")
		r.Header.Add(name, value)
	}
	return r, err == nil && known
}

func names(c call.Call) string {
	var all []string
	for _, action := range c.Actions {
		all = append(all, strings.NewReplacer("aws: ", "", "arn:aws:s3:::", "", "arn:aws:lambda:eu-west-2:123456789012:function:", "fn:").Replace(action.String()))
	}
	slices.Sort(all)
	return strings.Join(all, ", ")
}

type example struct{ line, headers, body, want string }

var named = []example{
	{"GET s3/", "", "", "s3:ListAllMyBuckets"},
	{"GET s3.eu-west-2/bkt/a%20b+c", "", "", "s3:GetObject bkt/a%20b+c"},
	{"HEAD my.bkt.s3.dualstack.eu-west-2/a?versionId=1", "", "", "s3:GetObjectVersion my.bkt/a"},
	{"GET bkt.s3-us-west-2/?list-type=2&prefix=a", "", "", "s3:ListBucket bkt"},
	{"DELETE bkt.s3/?cors", "", "", "s3:PutBucketCORS bkt"},
	{"POST bkt.s3/a?uploads", "", "", "s3:PutObject bkt/a"},
	{"DELETE bkt.s3/a?uploadId=1", "", "", "s3:AbortMultipartUpload bkt/a"},
	{"PUT bkt.s3/a?%61cl", "", "", "s3:PutObjectAcl bkt/a"},
	{"PUT bkt.s3/a", "X-Amz-Acl: public-read\nX-Amz-Tagging: a=b", "", "s3:PutObject bkt/a, s3:PutObjectAcl bkt/a, s3:PutObjectTagging bkt/a"},
	{"PUT bkt.s3/a?partNumber=1&uploadId=1", "X-Amz-Copy-Source: /src%2Fb?versionId=1", "", "s3:GetObjectVersion src/b, s3:PutObject bkt/a"},
	{"POST bkt.s3/?delete", "", `<?xml version="1.0"?><Delete xmlns="x"><Object><Key>a&amp;</Key></Object><Object><Key>b</Key><VersionId>1</VersionId></Object></Delete>`,
		"s3:DeleteObject bkt/a&, s3:DeleteObjectVersion bkt/b"},
	{"PUT bkt.s3/a?renameObject", "", "", "s3:?"},
	{"GET point-abc-s3alias.s3/a", "", "", "s3:?"},
	{"POST sts/", form, "Action=GetCallerIdentity", "sts:GetCallerIdentity"},
	{"GET monitoring.eu-west-2/?Action=ListMetrics", "", "", "cloudwatch:ListMetrics"},
	{"POST monitoring.eu-west-2/service/Granite/operation/ListMetrics", "Content-Type: application/cbor", "\xa0", "cloudwatch:ListMetrics"},
	{"POST sns.eu-west-2/", form, "Action=PublishBatch&TopicArn=arn:aws:sns:eu-west-2:1:t", "sns:Publish arn:aws:sns:eu-west-2:1:t"},
	{"POST sns.eu-west-2/", form, "Action=Publish&TopicArn=arn:aws:sns:eu-west-2:1:t&PhoneNumber=1", "sns:Publish"},
	{"POST sqs.eu-west-2/", json + "SendMessage", `{"QueueUrl": "https://q/210987654321/jobs"}`, "sqs:SendMessage arn:aws:sqs:eu-west-2:210987654321:jobs"},
	{"POST dynamodb.eu-west-2/", json + "Query", `{"TableName": "t", "IndexName": "i"}`, "dynamodb:Query arn:aws:dynamodb:eu-west-2:123456789012:table/t/index/i"},
	{"POST dynamodb.eu-west-2/", json + "BatchGetItem", `{"RequestItems": {"t": {}, "arn:x": {}}}`,
		"dynamodb:BatchGetItem, dynamodb:BatchGetItem arn:aws:dynamodb:eu-west-2:123456789012:table/t"},
	{"POST dynamodb.eu-west-2/", json + "ExecuteStatement", `{}`, "dynamodb:?"},
	{"POST ec2.eu-west-2/?Action=DescribeVpcs", "Content-Type: text/plain", "Action=RunInstances", "ec2:?"},
	{"POST lambda.eu-west-2/", json + "ListFunctions", `{}`, "lambda:?"},
	{"POST email.eu-west-2/", form, "Action=SendRawEmail", "ses:SendRawEmail"},

	{"GET lambda.eu-west-2/2015-03-31/functions/?MaxItems=1", "", "", "lambda:ListFunctions"},
	{invoke + "get-token/invocations", "", "", "lambda:InvokeFunction fn:get-token"},
	{invoke + "f/invocations?Qualifier=live", "", "", "lambda:InvokeFunction fn:f:live"},
	{invoke + "f%3A%24LATEST/invocations", "", "", "lambda:InvokeFunction fn:f:$LATEST"},
	{invoke + "210987654321:function:f/invocations", "", "", "lambda:InvokeFunction arn:aws:lambda:eu-west-2:210987654321:function:f"},
	{invoke + "arn%3Aaws%3Alambda%3Aeu-west-2%3A123456789012%3Afunction%3Af/invocations", "", "", "lambda:InvokeFunction fn:f"},
	{invoke + "eu-west-2:f/invocations", "", "", "lambda:InvokeFunction"},
	{invoke + "f:1/invocations?Qualifier=2", "", "", "lambda:InvokeFunction"},
	{invoke + "f/invocations?qualifier=2", "", "", "lambda:InvokeFunction"},
	{"PUT lambda.eu-west-2/2015-03-31/functions/f/code?Qualifier=1", "", "", "lambda:UpdateFunctionCode fn:f"},
	{"PUT lambda.eu-west-2/2015-03-31/functions/f:1/code", "", "", "lambda:UpdateFunctionCode"},
	{invoke, "", `{"FunctionName": "f", "Tags": {}}`, "lambda:CreateFunction fn:f"},
	{invoke, "", `{"FunctionName": "f", "Tags": {"a": "b"}}`, "lambda:CreateFunction fn:f, lambda:TagResource fn:f"},
	{invoke, "", `{"FunctionName": "f", "functionName": "g"}`, "lambda:CreateFunction, lambda:TagResource"},
	{"GET lambda.eu-west-2/2015-03-31/functions/f%2Fpolicy", "", "", "lambda:GetFunction, lambda:GetPolicy fn:f"},
	{"GET lambda.eu-west-2/2018-10-31/layers?find=LayerVersion&Arn=a", "", "", "lambda:GetLayerVersion"},
	{"GET lambda.eu-west-2/2018-10-31/layers?Find=LayerVersion", "", "", "lambda:?"},
	{"GET lambda.eu-west-2/2015-03-31/functions//policy", "", "", "lambda:?"},
	{"GET lambda.eu-west-2/2099-01-01/functions", "", "", "lambda:?"},
	{"DELETE eks.eu-west-2/clusters/prod", "", "", "eks:DeleteCluster arn:aws:eks:eu-west-2:123456789012:cluster/prod"},
	{"DELETE eks.eu-west-2/clusters/prod/node-groups/a", "", "", "eks:DeleteNodegroup"},
	{"POST route53/2013-04-01/hostedzone/Z1/rrset/", "", "", "route53:ChangeResourceRecordSets arn:aws:route53:::hostedzone/Z1"},
	{"POST cloudfront/2020-05-31/distribution?WithTags", "", "", "cloudfront:CreateDistribution, cloudfront:TagResource"},
	{"DELETE apigateway.eu-west-2/restapis/a1", "", "", "apigateway:DELETE arn:aws:apigateway:eu-west-2::/restapis/a1"},
	{"GET apigateway.eu-west-2/v2/apis/a1/stages/%24default", "", "", "apigateway:GET arn:aws:apigateway:eu-west-2::/apis/a1/stages/$default"},
	{"POST bedrock-runtime.eu-west-2/model/arn%3Aaws%3Abedrock%3A%3A%3Aa%2Fb/converse", "", "", "bedrock:InvokeModel"},
	{"POST runtime.sagemaker.eu-west-2/endpoints/e/invocations", "", "", "sagemaker:InvokeEndpoint"},
	{"POST runtime.sagemaker.eu-west-2/", json + "ListEndpoints", "{}", "sagemaker:?"},
	{"POST email.eu-west-2/v2/email/outbound-emails", "", "", "ses:SendEmail"},
	{"GET amplify.eu-west-2/apps", "", "", "amplify:?"},
}

var refused = []example{
	{"POST sts/", form, "Action=AssumeRole", "would hand a credential"},
	{"POST sts-fips.us-east-1/", form, "Action=getsessiontoken", "would hand a credential"},
	{"GET iam/?Action=CreateAccessKey", "", "", "would hand a credential"},
	{"POST api.ecr.eu-west-2/", json + "GetAuthorizationToken", "{}", "would hand a credential"},
	{"POST secretsmanager.eu-west-2/", json + "GetSecretValue", "{}", "would hand a credential"},
	{"POST ssm.eu-west-2/", json + "GetParameter", `{"WithDecryption": true}`, "would hand a credential"},
	{"GET bkt.s3/?session", "", "", "would hand a credential"},
	{"POST codeartifact.eu-west-2/v1/authorization-token", "", "", "would hand a credential"},
	{"GET apigateway.eu-west-2/apikeys?includeValues=true", "", "", "would hand a credential"},
	{"POST apigateway.eu-west-2/apikeys?mode=import", "", "", "would hand a credential"},
	{"GET apigateway.eu-west-2/usageplans/p/keys/k", "", "", "would hand a credential"},
	{"GET apigateway.eu-west-2/usageplans/p%2Fkeys", "", "", "would hand a credential"},
	{"GET apigateway.eu-west-2/usageplans/p/Keys", "", "", "may hand a credential"},
	{"GET appsync.eu-west-2/v1/apis/a/apikeys", "", "", "would hand a credential"},
	{"POST eks.eu-west-2/cluster-registrations", "", "", "would hand a credential"},
	{"POST env.airflow.eu-west-2/clitoken/e", "", "", "would hand a credential"},
	{"POST lakeformation.eu-west-2/GetTemporaryGlueTableCredentials", "", "", "would hand a credential"},
	{"GET emr-serverless.eu-west-2/applications/a/jobruns/j/dashboard", "", "", "would hand a credential"},
	{"POST codepipeline.eu-west-2/", json + "PollForJobs", "{}", "would hand a credential"},
	{"POST gamelift.eu-west-2/", json + "RequestUploadCredentials", "{}", "may hand a credential"},
	{"POST importexport.eu-west-2/", form, "Action=GetSessionToken", "may hand a credential"},
	{"POST iot.eu-west-2/keys-and-certificate", "", "", "may hand a credential"},
	{invoke + "f/invocations", json + "DeleteFunction", "{}", "more than one operation"},
	{"POST email.eu-west-2/v2/email/outbound-emails", form, "Action=DeleteIdentity", "more than one operation"},
	{"POST sts/", form + "Content-Encoding: gzip", "\x1f\x8b", "may hand a credential"},
	{"POST sts/?Action=GetCallerIdentity", form, "action=AssumeRole", "twice"},
	{"POST sqs.eu-west-2/?Action=PurgeQueue", json + "ListQueues", "{}", "more than one operation"},
	{"POST sqs.eu-west-2/", json + "ListQueues\nX-Amz-Target: A.PurgeQueue", "{}", "twice"},
	{"POST dynamodb.eu-west-2/", json + "GetItem", `{"TableName": "a", "tablename": "b"}`, "each name comes once"},
	{"PUT bkt.s3/a?acl&tagging", "", "", "more than one operation"},
	{"PUT bkt.s3/a?x-amz-copy-source=src/b", "", "", "read as a header"},
	{"PUT bkt.s3/a", "X_amz_copy_source: src/b", "", "underscore"},
	{"PUT bkt.s3/a", "X-Amz-Copy-Source: src/open/../b", "", "another key"},
	{"POST bkt.s3/", "", "", "a form"},
	{"POST bkt.s3/?delete", "", "<Delete><Object><Key>a</Key><Key>b</Key></Object></Delete>", "plain list"},
	{"POST bkt.s3/?delete", "", "<Delete><Object><Key>a<!-- -->b</Key></Object></Delete>", "plain list"},
	{"POST bkt.s3/?delete", "", "<Delete>" + strings.Repeat("<Object><Key>a</Key></Object>", 1001) + "</Delete>", "plain list"},
}

func TestCallsAreNamed(t *testing.T) {
	for _, e := range named {
		r, _ := request(e.line, e.headers, e.body)
		if c, err := call.Name(r); err != nil || names(c) != e.want {
			t.Errorf("%s: %s, %v; want %s", e.line, names(c), err, e.want)
		}
	}
}

func TestP3CallsThatHandOutACredentialOrHaveTwoReadingsAreRefused(t *testing.T) {
	for _, e := range refused {
		r, _ := request(e.line, e.headers, e.body)
		if c, err := call.Name(r); !strings.Contains(fmt.Sprint(err), e.want) {
			t.Errorf("%s: %s, %v; want %s", e.line, names(c), err, e.want)
		}
	}
}

func TestP3ACustomersHostIsNotAnEndpoint(t *testing.T) {
	for _, host := range []string{
		"abc.execute-api.eu-west-2.amazonaws.com", "ec2-1-2-3-4.compute-1.amazonaws.com", "my-1.eu-west-2.elb.amazonaws.com",
		"bkt.s3-website.eu-west-2.amazonaws.com", "s3.amazonaws.com.example.com",
	} {
		if at, known := call.Locate(host); known {
			t.Errorf("%s is taken for %v", host, at)
		}
	}
}

// FuzzName holds that what is sent has the name that was judged, and that a rule can spell it.
func FuzzName(f *testing.F) {
	for _, e := range slices.Concat(named, refused) {
		f.Add(e.line, e.headers, e.body)
	}
	f.Fuzz(func(t *testing.T, line, headers, body string) {
		r, ok := request(line, headers, body)
		if !ok {
			return
		}
		c, err := call.Name(r)
		if err != nil {
			return
		}
		for _, action := range c.Actions {
			if read, err := policy.ParseAction(action.String()); err != nil || read != action {
				t.Fatalf("%q reads as %q: %v", action, read, err)
			}
		}
		if r.URL, err = policy.ParseURL("https://" + r.URL.Host() + c.Path + "?" + c.Query); err != nil {
			return // so it is not sent
		}
		r.Header = c.Header
		if sent, err := call.Name(r); err != nil || len(c.Actions) == 0 || names(sent) != names(c) {
			t.Fatalf("judged as %q, and sent as %q: %v", names(c), names(sent), err)
		}
	})
}
