package call

import (
	"regexp"
	"strings"
)

// rpcServices name each operation in an Action parameter or an X-Amz-Target header.
// Any other service would ignore both, and go by the path.
var rpcServices = strings.Fields(`acm acm-pca application-autoscaling athena autoscaling budgets ce cloudformation cloudtrail
	codebuild codecommit codedeploy codepipeline cognito-identity cognito-idp comprehend config dms dynamodb ec2 ecr ecr-public ecs
	elasticache elasticbeanstalk elasticloadbalancing elasticmapreduce events firehose glue iam kinesis kms lightsail
	logs monitoring organizations rds redshift redshift-data redshift-serverless rekognition route53domains route53resolver sagemaker
	secretsmanager servicequotas ses sns sqs ssm states sts textract transcribe transfer translate wafv2`)

// prefixes holds the services whose actions are not named for them.
var prefixes = map[string]string{"monitoring": "cloudwatch"}

// renamed holds the operations that IAM knows by another name, or by several.
var renamed = map[string]string{
	"sqs:sendmessagebatch": "SendMessage", "sqs:deletemessagebatch": "DeleteMessage", "sqs:changemessagevisibilitybatch": "ChangeMessageVisibility",
	"sns:publishbatch": "Publish", "redshift-data:getstatementresultv2": "GetStatementResult", "kms:reencrypt": unknown,
	"dynamodb:transactgetitems": unknown, "dynamodb:transactwriteitems": unknown,
	"dynamodb:executestatement": unknown, "dynamodb:batchexecutestatement": unknown, "dynamodb:executetransaction": unknown,
}

// handouts matches the actions whose reply holds a credential, or that set one which
// the caller chose. The first line is for every service, so it covers operations to come.
var handouts = regexp.MustCompile(`(?i)^(` + strings.Join([]string{
	`[^:]+:(Get|Create|Generate|Reset|Assume)\w*(Credentials?|CredentialsFor\w+|CredentialsWithIAM|Token|TokenFor\w+|AccessKey|ApiKey|KeyPair|AccessDetails|Presigned\w+)`,
	`sts:(Assume\w*|Get\w*Token)`,
	`iam:((Create|Update)LoginProfile|ChangePassword|CreateVirtualMFADevice|Upload(SSHPublicKey|SigningCertificate))`,
	`secretsmanager:(Batch)?GetSecretValue`,
	`ssm:(CreateActivation|StartSession|ResumeSession)`,
	`ec2:GetPasswordData`, `ecs:ExecuteCommand`, `acm:ExportCertificate`, `glue:GetConnections?`,
	`cognito-idp:(\w*InitiateAuth|\w*RespondToAuthChallenge|GetTokens\w+|(Create|Describe|Update)UserPoolClient)`,
	`apigateway:(Create|Get|Import|Update)(Api|UsagePlan)Keys?`, `appsync:(List|Update)ApiKeys?`, `eks:RegisterCluster`, `mq:(Create|Update)User`,
	`emr-serverless:Get(DashboardForJobRun|ResourceDashboard|SessionEndpoint)`, `lakeformation:Assume\w*`,
	`codepipeline:(Get(ThirdParty)?JobDetails|PollForJobs)`, `codebuild:StartSandboxConnection`, `sagemaker:StartSession`, `athena:GetSessionEndpoint`,
	`cognito-idp:AssociateSoftwareToken`, `route53domains:(RetrieveDomainAuthCode|TransferDomainToAnotherAwsAccount)`,
	`lightsail:(DownloadDefaultKeyPair|CreateBucketAccessKey|GetRelationalDatabaseMasterUserPassword|CreateContainerServiceRegistryLogin)`,
}, "|") + `)$`)

// HandsOut reports whether an IAM action is one of those.
func HandsOut(action string) bool { return handouts.MatchString(action) }

// issuers hand out credentials in so many ways that nothing unknown is sent to them.
var issuers = strings.Fields(`codepipeline cognito-identity cognito-idp ecr ecr-public eks-auth iam oidc rolesanywhere secretsmanager signin ssm sso sts`)

// handoutWords finds such an operation in what a call that is not known says of itself.
var handoutWords = regexp.MustCompile(`(?i)token|credential|password|api-?keys?|usageplans.*keys|keys-and-certificate|assume-?role`)
