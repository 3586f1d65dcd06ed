//! Where HTTPRoutes are in the API. No crate of the Gateway API's types is needed for the few fields that we read.

use k8s_openapi::NamespaceResourceScope;
use kube::api::ObjectMeta;

use super::{Identity, Object, Route};

pub struct HttpRoute(ObjectMeta);

impl k8s_openapi::Resource for HttpRoute {
    const API_VERSION: &'static str = "gateway.networking.k8s.io/v1";
    const GROUP: &'static str = "gateway.networking.k8s.io";
    const KIND: &'static str = "HTTPRoute";
    const VERSION: &'static str = "v1";
    const URL_PATH_SEGMENT: &'static str = "httproutes";
    type Scope = NamespaceResourceScope;
}

impl k8s_openapi::Metadata for HttpRoute {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.0
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.0
    }
}

impl Object for Route {
    type Kind = HttpRoute;
    const IS_CUSTOM: bool = true;

    fn id(&self) -> &Identity {
        &self.id
    }
}
