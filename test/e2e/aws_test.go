//go:build integration && full

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/sluice-run/sluice/integrations/aws"
	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/policy"
	"github.com/sluice-run/sluice/test/testimage"
)

// awsImage returns an image with Python, the AWS CLI and boto3.
func awsImage(t *testing.T) string {
	tools := kept(t, "aws-cli-1.45.11", func(dir string) {
		onHost(t, dir, "python3", "-m", "pip", "install", "--quiet", "--target=opt/aws", "awscli==1.45.11", "boto3==1.43.11")
		onHost(t, dir, "tar", "-cf", "layer.tar", "--owner=0", "--group=0", "--remove-files", "opt")
	})
	made := testimage.New(t, "amd64", nil, []testimage.Entry{testimage.File("aws", "#!/bin/sh\nexec python3 -m awscli \"$@\"\n")})
	for _, path := range []string{filepath.Join(toolchainImage(t, "python3-venv"), "debian.tar"), filepath.Join(tools, "layer.tar")} {
		layer, err := tarball.LayerFromFile(path, tarball.WithCompressionLevel(0))
		must(t, err)
		made, err = mutate.AppendLayers(made, layer)
		must(t, err)
	}
	made, err := mutate.Config(made, v1.Config{Env: []string{"PATH=/usr/bin:/bin:/", "PYTHONPATH=/opt/aws"}})
	must(t, err)
	return testimage.Layout(t, made)
}

// serveAWS starts a program at the address, and offers a role there as the credential "reports".
func (s *shell) serveAWS(image, address, more, program string, args ...string) {
	s.t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		s.t.Fatalf("this test needs %s on the PATH; conda-forge has it, in minio-server or moto", program)
	}
	s.env["AWS_ACCESS_KEY_ID"], s.env["AWS_SECRET_ACCESS_KEY"], s.env["AWS_EC2_METADATA_DISABLED"] = "worker", s.secret, "true"
	cmd := exec.CommandContext(s.t.Context(), program, args...)
	cmd.Env = []string{
		"HOME=" + s.dir, "AWS_EC2_METADATA_DISABLED=true", "MINIO_ROOT_USER=worker", "MINIO_ROOT_PASSWORD=" + s.secret,
		"MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off",
	}
	must(s.t, cmd.Start())
	s.t.Cleanup(func() { _ = cmd.Wait() }) // the test's end kills it
	eventually(s.t, program, func() bool {
		conn, err := new(net.Dialer).DialContext(s.t.Context(), "tcp", address)
		return err == nil && conn.Close() == nil
	})
	s.credentials = fmt.Sprintf("  reports: {aws: {role: 'arn:aws:iam::123456789012:role/reports', region: eu-west-2, endpoint: 'http://%s'}%s}\n", address, more)
	s.configure(fmt.Sprintf("images: {aws: %q}", image))
}

// awsTask runs a Python script, in which attempt prints how a call ends and aws runs the CLI.
func awsTask(scope, script string) string {
	return "image: aws\nlimits: {cpus: 1, memory: 512MiB, disk: 1GiB}\ncredentials: [reports]\nscope:\n" + scope + "\n" + oneStep(`cd /tmp; python3 -u - <<'END'
import boto3, botocore.config, os, subprocess, urllib.request
def attempt(call, **input):
    try:
        call(**input)
        print("done")
    except Exception as e:
        print(e)
def aws(*args):
    print(subprocess.run(["aws", *args], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout, end="")
patient = botocore.config.Config(read_timeout=900)
`+script+"\nEND")
}

// getPastTheGate reads an object with the session that one rule gives, so that only the server judges it.
func (s *shell) getPastTheGate(endpoint, text, key string) int {
	ctx := s.t.Context()
	rule, err := policy.ParseRule("aws", text)
	must(s.t, err)
	limit, err := aws.ForRules([]policy.Rule{rule})
	must(s.t, err)
	session, _, err := aws.Client{
		Settings: config.AWS{Role: "arn:aws:iam::123456789012:role/reports", Endpoint: endpoint}, HTTP: new(http.Client), Task: "direct",
		Env: config.Env{"AWS_ACCESS_KEY_ID=worker", "AWS_SECRET_ACCESS_KEY=" + s.secret, "AWS_EC2_METADATA_DISABLED=true"},
	}.Assume(ctx, limit)
	must(s.t, err)
	keys := strings.Fields(session)
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, endpoint+"/reports/"+key, nil)
	must(s.t, err)
	r.Header.Set("X-Amz-Content-Sha256", "UNSIGNED-PAYLOAD")
	must(s.t, v4.NewSigner().SignHTTP(ctx, sdk.Credentials{AccessKeyID: keys[0], SecretAccessKey: keys[1], SessionToken: keys[2]},
		r, "UNSIGNED-PAYLOAD", "s3", "eu-west-2", time.Now()))
	reply, err := new(http.Client).Do(r)
	must(s.t, err)
	defer reply.Body.Close()
	return reply.StatusCode
}

func inOrder(t *testing.T, text string, wanted ...string) {
	t.Helper()
	lines := strings.Split(strings.TrimSpace(text), "\n")
	if len(lines) != len(wanted) {
		t.Fatalf("want %d lines, got:\n%s", len(wanted), text)
	}
	for i, want := range wanted {
		contains(t, lines[i], want)
	}
}

const s3Scope = `  otherwise: deny
  allow:
    - aws: s3:CreateBucket arn:aws:s3:::reports
    - aws: s3:ListBucket arn:aws:s3:::reports
    - aws: s3:*Object arn:aws:s3:::reports/open/*
    - http: "* https://*.amazonaws.com/**"
  ask:
    - aws: s3:PutObject arn:aws:s3:::reports/final/*`

const s3Script = `
import base64, zlib, botocore.auth, botocore.awsrequest
s3 = boto3.client("s3", config=patient)
s3.create_bucket(Bucket="reports")
big = os.urandom(20 << 20)
open("big", "wb").write(big)
aws("s3", "cp", "--only-show-errors", "big", "s3://reports/open/a b+é*")
by_path = boto3.client("s3", config=botocore.config.Config(s3={"addressing_style": "path"}))
got = by_path.get_object(Bucket="reports", Key="open/a b+é*")
print("multipart", got["Body"].read() == big, got["ETag"][-3:-1])
s3.put_object(Bucket="reports", Key="open/z", Body=b"stored", ContentEncoding="br")
s3.copy_object(Bucket="reports", Key="open/copy", CopySource="reports/open/z")
print(s3.get_object(Bucket="reports", Key="open/copy")["Body"].read())
crc = base64.b64encode(zlib.crc32(b"chunked").to_bytes(4, "big"))
for form, more, end in ("", {}, b""), ("-TRAILER", {"x-amz-trailer": "x-amz-checksum-crc32"}, b"x-amz-checksum-crc32:%s\r\nx-amz-trailer-signature:0\r\n" % crc):
    urllib.request.urlopen(urllib.request.Request("https://reports.s3.eu-west-2.amazonaws.com/open/chunks" + form, method="PUT",
        data=b"5;chunk-signature=0\r\nchunk\r\n2;chunk-signature=0\r\ned\r\n0;chunk-signature=0\r\n" + end + b"\r\n",
        headers={"Authorization": "AWS4-HMAC-SHA256 Credential=%s/x" % os.environ["AWS_ACCESS_KEY_ID"], "Content-Encoding": "aws-chunked",
            "x-amz-content-sha256": "STREAMING-AWS4-HMAC-SHA256-PAYLOAD" + form, "x-amz-decoded-content-length": "7", **more}))
    print(s3.get_object(Bucket="reports", Key="open/chunks" + form)["Body"].read())
attempt(s3.copy_object, Bucket="reports", Key="open/stolen", CopySource="reports/closed")
attempt(s3.delete_objects, Bucket="reports", Delete={"Objects": [{"Key": "open/z"}, {"Key": "closed"}]})
print("deleted", len(s3.delete_objects(Bucket="reports", Delete={"Objects": [{"Key": "open/z"}, {"Key": "open/copy"}]})["Deleted"]))
attempt(boto3.client("s3", aws_access_key_id="AKIAOWN", aws_secret_access_key="own").list_objects_v2, Bucket="reports")
attempt(urllib.request.urlopen, url=s3.generate_presigned_url("get_object", {"Bucket": "reports", "Key": "open/chunks"}))
attempt(s3.put_object, Bucket="reports", Key="final/q1", Body=b"figures")
print([o["Key"] for o in s3.list_objects_v2(Bucket="reports")["Contents"]])`

const otherScope = `  allow:
    - aws: sts:*
    - aws: sqs:* arn:aws:sqs:eu-west-2:123456789012:jobs
    - aws: sns:CreateTopic arn:aws:sns:eu-west-2:123456789012:news
    - aws: amplify:*
    - http: GET http://other.test/**
  deny:
    - aws: sqs:PurgeQueue`

const otherScript = `
aws("sts", "get-caller-identity", "--query", "Arn", "--output", "text")
sqs = boto3.client("sqs")
queue = sqs.create_queue(QueueName="jobs")["QueueUrl"]
sqs.send_message(QueueUrl=queue, MessageBody="hello")
print(sqs.receive_message(QueueUrl=queue)["Messages"][0]["Body"])
print(boto3.client("sns").create_topic(Name="news")["TopicArn"])
attempt(sqs.purge_queue, QueueUrl=queue)
attempt(boto3.client("sts").get_session_token)
attempt(boto3.client("amplify", config=patient).list_apps)
attempt(urllib.request.urlopen, url="http://other.test/leak")`

func TestAWS(t *testing.T) {
	t.Parallel()
	image := awsImage(t)
	t.Run("S3 at MinIO", func(t *testing.T) {
		parallel(t)
		s, address := newShell(t), freeAddress(t)
		s.serveAWS(image, address, "", "minio", "server", "--quiet", "--address", address, filepath.Join(s.dir, "minio"))
		id := s.start(awsTask(s3Scope, s3Script))
		ask := s.parked(id, 1)
		contains(t, strings.Join(ask.Notes, "\n"), "aws: s3:PutObject arn:aws:s3:::reports/final/q1")
		s.out("approve", ask.ID)
		s.wait(0, id)
		inOrder(t, s.out("logs", id), "multipart True -3", "b'stored'", "b'chunked'", "b'chunked'",
			"aws: s3:GetObject arn:aws:s3:::reports/closed", "aws: s3:DeleteObject arn:aws:s3:::reports/closed", "deleted 2",
			"placeholder keys", "403", "done", "['final/q1', 'open/a b+é*', 'open/chunks', 'open/chunks-TRAILER']")

		// MinIO took the approved call, which the task's own session does not allow.
		last := map[string]task.Lease{}
		for _, record := range s.records(id, journal.KindLease) {
			last[record.Lease.ID] = *record.Lease
		}
		contains(t, encode(t, last), `reports for s3:PutObject on [\"arn:aws:s3:::reports/final/q1\"]"`)
		for _, lease := range last {
			equal(t, lease.Scope, lease.State, task.LeaseWithdrawn)
		}
		contains(t, s.out("suggest", id), `aws: "s3:PutObject arn:aws:s3:::reports/final/q1"`)
		if strings.Contains(s.historyText(id), s.secret) {
			t.Error("the worker's key is in the history")
		}

		for key, want := range map[string]int{"open/chunks": http.StatusOK, "final/q1": http.StatusForbidden} {
			equal(t, "MinIO's own answer about "+key, s.getPastTheGate("http://"+address, "s3:GetObject arn:aws:s3:::reports/open/*", key), want)
		}

		s.env["AWS_SECRET_ACCESS_KEY"] = "not the worker's"
		contains(t, s.run(1, awsTask(s3Scope, "")).Error, "assume arn:aws:iam::123456789012:role/reports")
	})
	t.Run("other services at moto", func(t *testing.T) {
		parallel(t)
		s, address := newShell(t), freeAddress(t)
		host, port, _ := net.SplitHostPort(address)
		s.serveAWS(image, address, ", sensitive: true", "moto_server", "-H", host, "-p", port)
		text := awsTask(otherScope, otherScript)
		explained := s.out("explain", s.taskFile(text), "aws: sqs:SendMessage arn:aws:sqs:eu-west-2:123456789012:jobs")
		contains(t, explained, "is allowed")
		contains(t, explained, "reports")
		id := s.start(text)
		ask := s.parked(id, 1)
		contains(t, ask.Reason, "aws: amplify:?")
		s.out("deny", ask.ID)
		ask = s.parked(id, 2)
		contains(t, ask.Reason, "sensitive credential reports")
		s.out("deny", ask.ID)
		s.wait(0, id)
		inOrder(t, s.out("logs", id), "assumed-role/reports/sluice-"+id, "hello", "arn:aws:sns:eu-west-2:123456789012:news",
			`deny rule "aws: sqs:PurgeQueue"`, "would hand a credential", "denied by", "403")
	})
}
