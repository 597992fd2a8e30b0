package testenv

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/upgrade/upgrade/internal/api/object"
)

// Unique returns prefix with a random ending, as a DNS label.
func Unique(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:8]) }

// WriteKubeconfig writes a kubeconfig whose one context, "test", has no namespace, and returns its path.
func (c *Cluster) WriteKubeconfig(config *rest.Config) (string, error) {
	data, err := clientcmd.Write(api.Config{
		Clusters: map[string]*api.Cluster{"test": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos: map[string]*api.AuthInfo{"test": {
			ClientCertificateData: config.CertData, ClientKeyData: config.KeyData, Token: config.BearerToken,
		}},
		Contexts:       map[string]*api.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		CurrentContext: "test",
	})
	if err != nil {
		return "", err
	}
	path := c.Dir + "/" + Unique("kubeconfig")
	return path, os.WriteFile(path, data, 0o600)
}

// Grant is a Role in a namespace, or a ClusterRole if that is "".
type Grant struct {
	Namespace string
	Rules     []rbacv1.PolicyRule
}

// Allow returns a Grant of one rule. resources and verbs are separated by spaces.
func Allow(namespace, group, resources, verbs string) Grant {
	return Grant{namespace, []rbacv1.PolicyRule{{APIGroups: []string{group}, Resources: strings.Fields(resources), Verbs: strings.Fields(verbs)}}}
}

// User is an identity with limited permissions.
type User struct {
	Name       string
	Config     *rest.Config
	Kubeconfig string
}

// AddUser makes a user that has these permissions, and those of every authenticated user.
func (c *Cluster) AddUser(ctx context.Context, grants ...Grant) (User, error) {
	user := User{Name: Unique("user")}
	c.mu.Lock()
	added, err := c.env.AddUser(envtest.User{Name: user.Name}, &rest.Config{QPS: -1})
	c.mu.Unlock()
	if err != nil {
		return user, err
	}
	user.Config = added.Config()
	user.Config.Host = c.Config.Host
	if user.Kubeconfig, err = c.WriteKubeconfig(user.Config); err != nil {
		return user, err
	}
	return user, c.Grant(ctx, user.Name, grants...)
}

// Grant gives a user more permissions, and returns once the authorizer knows of them.
func (c *Cluster) Grant(ctx context.Context, user string, grants ...Grant) error {
	const rbac = "rbac.authorization.k8s.io"
	for _, grant := range grants {
		kind, name := "Role", Unique(user)
		if grant.Namespace == "" {
			kind = "ClusterRole"
		}
		// A permission that only this role gives shows when it is in effect.
		probe := rbacv1.PolicyRule{APIGroups: []string{"testenv"}, Resources: []string{name}, Verbs: []string{"get"}}
		role := Ref(rbac+"/v1", kind, grant.Namespace, name)
		role["rules"] = append([]rbacv1.PolicyRule{probe}, grant.Rules...)
		binding := Ref(rbac+"/v1", kind+"Binding", grant.Namespace, name)
		binding["roleRef"] = rbacv1.RoleRef{APIGroup: rbac, Kind: kind, Name: name}
		binding["subjects"] = []rbacv1.Subject{{APIGroup: rbac, Kind: rbacv1.UserKind, Name: user}}
		for _, o := range []object.Object{role, binding} {
			if _, err := c.Create(ctx, o); err != nil {
				return err
			}
		}
		review := object.Object{"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": map[string]any{
			"user":               user,
			"resourceAttributes": map[string]any{"namespace": grant.Namespace, "group": "testenv", "resource": name, "verb": "get"},
		}}
		err := c.pollEach(ctx, role.String()+" to take effect", func(ctx context.Context) error {
			answer, err := c.Create(ctx, review)
			if err == nil && answer.Map("status")["allowed"] != true {
				return fmt.Errorf("the review says %v", answer["status"])
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
